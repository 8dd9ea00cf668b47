"""A rule takes a node, and what the parser holds for each of its inputs."""

from __future__ import annotations

from collections.abc import Callable

from uffmig.frontend.old_parser.tags import Parsed

Rule = Callable[..., Parsed]

RULES: dict[str, Rule] = {}


def parses(*operations: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(operations, rule))
        return rule

    return register
