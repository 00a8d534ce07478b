"""Imported by the process from which commands are forked, so that each finds this work done."""

import gc
import pkgutil
from importlib import import_module
from types import SimpleNamespace

import bot
from bot.base.bounded import _pool

for module in pkgutil.walk_packages(bot.__path__, "bot."):
    import_module(module.name)
gc.freeze()

# All commands share one launcher of workers. It is not their child, so they cannot poll it.
_pool._launcher = SimpleNamespace(poll=lambda: None), _pool._line_to_launcher()
