"""What --help shows: the options by purpose, and examples."""

import sys

import click

_FEW = 12  # options, which read better as one list
_GROUPS = {
    "Where the model starts and ends": "--uff-input --uff-nhwc --shape --output-node",
    "What the file does not say": "--plugin-map --source --port --reading --key",
    "Plugins": "--lowerings --keep-plugins --plugin-option --plugin-lib --nms --bind",
    "What to write, and for which TensorRT": "--target --max-batch --precision --calibration --all-layers --precise "
    "--via --for --loader",
    "What to compare on, and with what": "--inputs --images --scale --offset --bgr --range --seed --reference "
    "--tensorrt --runtime --tolerance --speed",
}
EXAMPLES = {
    "migrate": [
        "model.uff --uff-input image,3,24,16 --max-batch 8 -o out",
        "model.pb -p config.py --target jetpack-6.1 -o out",
    ],
    "deploy": ["config_infer.txt -o out", '--trtexec "trtexec --uff=model.uff --uffInput=image,3,24,16" -o out'],
    "convert": ["model.uff --uff-input image,3,24,16 -o model.onnx", "model.pb -p config.py -o fixed.uff"],
    "inspect": ["model.uff"],
    "build": ["model.onnx --max-batch 8 -o model.engine"],
    "check": ["model.onnx --target jetpack-4.6.1", "--log trtexec.log"],
    "fix": ["model.onnx --target jetpack-4.6.1 -o fixed.onnx"],
    "compare": ["model.uff model.onnx --html report.html"],
    "record": ["model.onnx -o recording.npz", "model.uff --script kit"],
    "port": ["detect.py --target 10.3"],
    "run": ["convert.py", "--migrate out convert.py"],
    "convert-to-uff": ["model.pb -p config.py -o fixed.uff"],
}


class Command(click.Command):
    def get_short_help_str(self, limit: int = 45) -> str:
        return super().get_short_help_str(sys.maxsize)  # the first sentence, wrapped and not cut off

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_GROUPS)}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record and isinstance(parameter, click.Option):
                title = _group_of(parameter.opts) if len(self.params) > _FEW else "Options"
                sections[title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in EXAMPLES[str(self.name)]:
                formatter.write(f"  uffmig {self.name} {example}\n")  # unwrapped, so that it can be pasted


def _group_of(spellings: list[str]) -> str:
    for title, flags in _GROUPS.items():
        if set(spellings) & set(flags.split()):
            return title
    return "Options"
