"""Read and edit the `property` group of an INI or YAML file, and leave every other character alone."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from uffmig.core.errors import InputError
from uffmig.core.findings import visible
from uffmig.core.text import oddity, read_text

_GROUP = "property"
_INI_GROUP = re.compile(r"\[(.*?)\]\s*([#;].*)?")
_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)')[\s;]*?(?:\s(#.*))?""")
_LONGEST_LINE = 10_000


@dataclass(frozen=True)
class Entry:
    key: str
    value: str
    lines: range  # counted from 0
    comment: str = ""  # at the end of its line


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    lines: list[str]  # with their endings
    entries: list[Entry]  # in order, repeated keys too
    is_yaml: bool

    def entry(self, key: str) -> Entry | None:
        """The last of a repeated key counts, as in DeepStream. An empty one is no setting."""
        found = next((entry for entry in reversed(self.entries) if entry.key == key), None)
        return found if found and found.value else None

    def where(self, entry: Entry) -> str:
        return f"{self.path}, line {entry.lines.start + 1}"

    def edited(self, changes: Mapping[str, Mapping[str, str]]) -> str:
        """The text in which each key of `changes` gives way to its settings, which may be none."""
        lines, last = list(self.lines), {entry.key: entry for entry in self.entries}
        for entry in self.entries:
            if entry.key in changes:
                settings = changes[entry.key] if last[entry.key] is entry else {}
                lines[entry.lines.start : entry.lines.stop] = [""] * len(entry.lines)
                lines[entry.lines.start] = self._written(entry, settings)
        return "".join(lines)

    def _written(self, old: Entry, settings: Mapping[str, str]) -> str:
        """A comment gets a line of its own, since DeepStream would read it as part of an INI value."""
        line = self.lines[old.lines.start]
        indent = line[: len(line) - len(line.lstrip())]
        ending = _ending(line) or _ending(self.lines[0])
        written = [self._setting(key, value) for key, value in settings.items()]
        return "".join(f"{indent}{text}{ending}" for text in [old.comment, *written] if text)

    def _setting(self, key: str, value: str) -> str:
        if not self.is_yaml:
            return f"{key}={visible(value)}"  # a line break in a name would begin a setting of its own
        return yaml.dump({key: int(value) if value.isdecimal() else value}, allow_unicode=True, width=2**31).strip()


def read_config(path: Path) -> ConfigFile:
    text = read_text(path)
    lines = text.splitlines(keepends=True)
    if "\0" in text or max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"{path} is not a DeepStream config. For a model, use `uffmig migrate`.")
    is_yaml = path.suffix.lower() in (".yml", ".yaml") or bool(re.search(rf"(?m)^{_GROUP} *:", text))
    entries = list(_yaml_entries(path, lines) if is_yaml else _ini_entries(path, lines))
    if not entries:
        raise InputError(
            f"{path} has no `{_GROUP}` group, so it is no nvinfer config. "
            "If it is deepstream-app's own, give the file that its config-file key names."
        )
    return ConfigFile(path, lines, entries, is_yaml)


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


# No message quotes a line: it may hold the model's key.


def _ini_entries(path: Path, lines: list[str]) -> Iterator[Entry]:
    group = None
    for number, line in enumerate(map(str.strip, lines)):
        opening = _INI_GROUP.fullmatch(line)
        if opening:
            group = opening[1].strip()
        elif group == _GROUP and line and not line.startswith(("#", ";")):
            key, equals, rest = line.partition("=")
            if not equals:
                raise InputError(f"{path}, line {number + 1}, is no setting. Write key=value, or begin it with #.")
            value, comment = _value_and_comment(rest)
            yield Entry(key.strip(), value, range(number, number + 1), comment)


def _value_and_comment(text: str) -> tuple[str, str]:
    quoted = _QUOTED.fullmatch(text)
    if quoted:
        return quoted[1] or quoted[2] or "", quoted[3] or ""
    value, *comment = re.split(r"\s(?=#)", text.lstrip(), maxsplit=1)
    return value.rstrip(string.whitespace + ";"), "".join(comment)


def _yaml_entries(path: Path, lines: list[str]) -> Iterator[Entry]:
    readable = re.sub("[\ud800-\udfff\f]", "?", "".join(lines))
    try:
        root = yaml.compose(readable, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        advice = oddity(readable) or " Check its quotes, and indent with spaces."
        raise InputError(f"{path} is not valid YAML{place}.{advice}") from None
    for name, group in root.value if isinstance(root, yaml.MappingNode) else []:
        if name.value != _GROUP or not isinstance(group, yaml.MappingNode):
            continue
        for key, value in group.value:
            items = value.value if isinstance(value, yaml.SequenceNode) else [value]
            is_simple = all(isinstance(node, yaml.ScalarNode) for node in (key, *items))
            # An alias has the position of its anchor.
            if group.flow_style or not is_simple or value.start_mark.index < key.end_mark.index:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: write one plain `key: value` to a line.")
            end = (items[-1] if isinstance(value, yaml.SequenceNode) and not value.flow_style else value).end_mark
            stop = end.line + bool(end.column)
            comment = lines[end.line][end.column :].strip() if end.column else ""
            text = ";".join(item.value for item in items).strip().rstrip(";")
            yield Entry(key.value, text, range(key.start_mark.line, stop), comment)
