"""Speed-ups of a kernel's generation that leave its text as it is. They can be switched off."""

from __future__ import annotations

import abc
import contextlib
import functools
from typing import Any, Callable, Iterator

from .recognition import is_known
from .releases import find, replace

_BASE = "TensileInstructions.Base:"
_CODE = "TensileInstructions.Code:"
_PASS = "TensileInstructions.Pass:"
_POOL = "TensileInstructions.RegisterPool:RegisterPool"

# Puts a speed-up in place, or takes it out.
_Switch = Callable[[bool], None]


class FasterText:
    def __init__(self) -> None:
        makers = (_count_types, _plain_isinstance, _copy_alone, _first_fit, _scalar_graph)
        self._switches = [switch for make in makers if (switch := make())]

    def __bool__(self) -> bool:
        return bool(self._switches)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        for switch in self._switches:
            switch(True)
        try:
            yield
        finally:
            for switch in self._switches:
                switch(False)


def _attribute(owner: Any, name: str, faster: object) -> _Switch:
    original = getattr(owner, name)
    return lambda on: setattr(owner, name, faster if on else original)


def _family(kind: type) -> set[type]:
    return {kind}.union(*map(_family, kind.__subclasses__()))


def _count_types() -> _Switch | None:
    """The scheduler counts a growing module's instructions again and again, by a call for each."""
    if not is_known("count", _BASE + "Item.countType", _CODE + "Module.countType"):
        return None
    item_class = find(_BASE + "Item")
    module_class = find(_CODE + "Module")
    if {c for c in _family(item_class) if "countType" in vars(c)} != {item_class, module_class}:
        return None

    def count(module: Any, wanted: Any) -> int:
        total = 0
        # The loop also comes to the lists that it appends.
        lists = [module.itemList]
        for items in lists:
            for item in items:
                if isinstance(item, module_class):
                    if item.itemList:
                        lists.append(item.itemList)
                elif isinstance(item, wanted):
                    total += 1
        return total

    return _attribute(module_class, "countType", count)


class _ByInheritance(abc.ABCMeta):
    __instancecheck__ = type.__instancecheck__


def _plain_isinstance() -> _Switch | None:
    """`isinstance` asks an abstract class for virtual subclasses, and instructions have none."""
    if not is_known("isinstance", "TensileInstructions.Instructions:Instruction.__init__"):
        return None
    classes = _family(find("TensileInstructions.Instructions:Instruction"))
    if any(type(c) is not abc.ABCMeta or "__subclasshook__" in vars(c) for c in classes):
        return None

    def switch(on: bool) -> None:
        for each in classes:
            each.__class__ = _ByInheritance if on else abc.ABCMeta

    return switch


def _copy_alone() -> _Switch | None:
    """A copy of an item is made with its parent, and so with all its siblings.

    Nothing ever prints that copy of the parent, so a module that holds the item alone does as well.
    """
    if not is_known("copy", _BASE + "fastdeepcopy", _CODE + "Module.add"):
        return None
    original = find(_BASE + "fastdeepcopy")
    module_class = find(_CODE + "Module")

    @functools.wraps(original)
    def copy(item: Any) -> Any:
        parent: Any = getattr(item, "parent", None)
        if not isinstance(parent, module_class):
            return original(item)
        item.parent = ""
        try:
            return module_class(parent.name).add(original(item))
        finally:
            item.parent = parent

    def switch(on: bool) -> None:
        if on:
            replace(original, copy)
        else:
            replace(copy, original)

    return switch


def _first_fit() -> _Switch | None:
    """The search for free registers tries each place in turn, through several lookups."""
    if not is_known("registers", _POOL + ".checkOutAligned"):
        return None
    pool_class = find(_POOL)
    original = pool_class.checkOutAligned
    free = pool_class.Status.Available
    taken = pool_class.Status.InUse
    default_tag = original.__defaults__[0]

    def check_out(
        pool: Any, size: int, alignment: int, tag: str = default_tag, preventOverflow: int = -1
    ) -> Any:
        is_usual = type(size) is type(alignment) is int and min(size, alignment) > 0
        if not is_usual or pool.printRP:
            return original(pool, size, alignment, tag, preventOverflow)
        marks = bytes([register.status is free for register in pool.pool])
        run = b"\1" * size
        start = marks.find(run)
        while start > 0 and start % alignment:
            next_aligned = start + -start % alignment
            start = marks.find(run, next_aligned)
        if start < 0:
            # The pool has to grow.
            return original(pool, size, alignment, tag, preventOverflow)
        for register in pool.pool[start : start + size]:
            register.status = taken
            register.tag = tag
        pool.checkOutSize[start] = size
        return start

    return _attribute(pool_class, "checkOutAligned", check_out)


def _scalar_graph() -> _Switch | None:
    """The pass that drops repeated moves lists, for each register, its users and every label.

    It then reads only the lists of scalar registers. In those, nothing matters from a label, a
    branch or a wait, which makes it forget the register's value, up to the next move.
    """
    names = [
        "TensileInstructionsPass",
        "buildGraph",
        "_recordGraph",
        "_addRegToGraph",
        "_setName2RegNum",
        "removeDuplicateAssignment",
        "_removeDuplicateAssignmentGPR",
    ]
    if not is_known("graph", *(_PASS + name for name in names)):
        return None
    own = find(_PASS)
    original = own.buildGraph
    users = (own.CommonInstruction, own.ReadWriteInstruction, own.MacroInstruction)
    forgetting = (own.BranchInstruction, own.Label, own._SWaitCnt, own._SWaitCntVscnt)
    pauses = (own.SEndpgm, own.SBarrier, own.SNop, own.SSleep)
    modules = (own.Module,)
    register_class = own.RegisterContainer

    @functools.lru_cache(None)
    def role_of(kind: type) -> object:
        for role in (modules, users, forgetting, pauses):
            if issubclass(kind, role):
                return role
        return None

    def build(body: Any, vectors: int, scalars: int, numbers: dict[str, int]) -> Any:
        lists: list[list[Any]] = [[] for _ in range(scalars)]
        # The registers that a move has used since the last label or its like.
        live: set[int] = set()
        sizes = {"v": vectors, "s": scalars, "m": 1}

        def use(item: Any, registers: range, is_fixed: bool) -> None:
            if isinstance(item, own.SMovB32):
                live.update(registers)
            for index in live.intersection(registers):
                if not lists[index] or lists[index][-1] != item:
                    lists[index].append(own.NoOptItem(item) if is_fixed else item)

        def visit(module: Any) -> None:
            for item in module.items():
                role = role_of(item.__class__)
                if role is users:
                    for operand in item.getParams():
                        if not isinstance(operand, register_class):
                            continue
                        if operand.regIdx is None:
                            own._setName2RegNum(operand, numbers)
                        kind = operand.regType
                        end = operand.regIdx + operand.regNum
                        if kind != "acc" and not 0 <= operand.regIdx <= end <= sizes[kind]:
                            raise IndexError("the register is out of range")
                        if kind == "s":
                            use(item, range(operand.regIdx, end), module.isNoOpt())
                elif role is modules:
                    visit(item)
                elif role:
                    for index in live:
                        lists[index].append(item)
                    if role is forgetting:
                        live.clear()

        try:
            visit(body)
        except (IndexError, KeyError, TypeError):
            # The generator fails in its own way, or shows that there was nothing wrong.
            return original(body, vectors, scalars, numbers)
        return {"s": lists}

    return _attribute(own, "buildGraph", build)
