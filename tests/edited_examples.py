"""Pipelines that turn a source into a given text, to plant a rewrite or a fault."""

from dataclasses import dataclass

from xdsl.passes import ModulePass

from support import EXAMPLES
from xasc import api


@dataclass(frozen=True)
class Become(ModulePass):
    """Stands for a compiler: it turns any module into this text."""

    name = "test-become"
    text: str

    def apply(self, ctx, op):
        op.body.erase_block(0, safe_erase=False)
        api.parse_module(self.text).body.move_blocks(op.body)


def edited(name, *edits):
    text = (EXAMPLES / f"{name}.mlir").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    return [Become(text)]
