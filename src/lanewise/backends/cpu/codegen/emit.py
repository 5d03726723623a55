"""Prints kernel functions as an LLVM module."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.backends.cpu.codegen.expressions import ExpressionPrinter, constants, spell
from lanewise.backends.cpu.host import CACHE_LINE
from lanewise.backends.cpu.targets import Target
from lanewise.lang import statements as ir
from lanewise.lang.statements import Primitive
from lanewise.lang.types import Type, unsigned
from lanewise.lang.values import Value

# The last instruction gives the result. {0} and so on are typed arguments; %t is a temporary.
_PRIMITIVES = {
    Primitive.ATOMIC_LOAD: ["load atomic i64, {0} acquire, align 8"],
    Primitive.ATOMIC_STORE: ["store atomic {1}, {0} release, align 8"],
    Primitive.ATOMIC_ADD: ["atomicrmw add {0}, {1} acq_rel"],
    Primitive.COMPARE_SWAP: [
        "%t = cmpxchg {0}, {1}, {2} acq_rel acquire",
        "extractvalue {{i64, i1}} %t, 1",
    ],
    Primitive.PREFETCH: ["call void @llvm.prefetch({0}, i32 0, i32 3, i32 1)"],
    Primitive.PREFETCH_FAR: ["call void @llvm.prefetch({0}, i32 0, i32 2, i32 1)"],
}
_X86_PRIMITIVES = _PRIMITIVES | {
    Primitive.STORE_FENCE: ["call void @llvm.x86.sse.sfence()"],
    Primitive.PAUSE: ["call void @llvm.x86.sse2.pause()"],
    Primitive.GET_FLOAT_MODE: [
        "call void @llvm.x86.sse.stmxcsr(ptr %mode)",
        "%t = load i32, ptr %mode",
        "zext i32 %t to i64",
    ],
    Primitive.SET_FLOAT_MODE: [
        "store {0}, ptr %mode",
        "call void @llvm.x86.sse.ldmxcsr(ptr %mode)",
    ],
}
_ARM_PRIMITIVES = _PRIMITIVES | {
    Primitive.STORE_FENCE: ["fence release"],
    Primitive.PAUSE: ["call void @llvm.aarch64.isb(i32 15)"],  # `yield` waits for nothing.
    Primitive.GET_FLOAT_MODE: ["call i64 @llvm.aarch64.get.fpcr()"],
    Primitive.SET_FLOAT_MODE: ["call void @llvm.aarch64.set.fpcr({0})"],
}

# Up to this many lanes, a branch for each beats a copy through the stack.
_FEW_LANES = 4


def emit_module(functions: Sequence[ir.Function], target: Target) -> str:
    printer = _Printer(target)
    definitions = [printer.function(function) for function in functions]
    defined, bits = {function.name for function in functions}, 8 * target.vector_bytes
    return "\n".join(
        [
            *definitions,
            *(line for name, line in printer.declarations.items() if name not in defined),
            f'attributes #0 = {{ nounwind "min-legal-vector-width"="{bits}" '
            f'"prefer-vector-width"="{bits}" }}',
            "!0 = !{i32 1}",
        ]
    )


class _Printer(ExpressionPrinter):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.declarations: dict[str, str] = {}
        self._allocations: list[str] = []
        self._slots: dict[ir.Slot, str] = {}
        self._loop_exits: list[str] = []

    def function(self, function: ir.Function) -> str:
        self.lines, self._allocations = [], ["%mode = alloca i64"]
        self.names.update((parameter, self.fresh()) for parameter in function.parameters)
        self._block(function.body)
        returns = spell(function.returns) if function.returns else "void"
        heading = f"define {returns} @{function.name}({self.typed(*function.parameters)}) #0 {{"
        ending = "unreachable" if function.returns else "ret void"
        return "\n".join([heading, *self._allocations, *self.lines, ending, "}"])

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            self._statement(statement)

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Define(value):
                self.names[value] = self.expression(value)
            case ir.Allocate(result, size):
                self.names[result] = self._allocate(f"[{size} x i8], align {CACHE_LINE}")
            case ir.Read(result, slot):
                self.names[result] = self.compute(
                    f"load {spell(slot.type)}, ptr {self._slots[slot]}"
                )
            case ir.Assign(slot, value):
                if slot not in self._slots:
                    self._slots[slot] = self._allocate(spell(slot.type))
                self.lines.append(f"store {self.typed(value)}, ptr {self._slots[slot]}")
            case ir.Load(result, address, active):
                self.names[result] = self._load(result.type, address, active)
            case ir.Store(address, value, active, streaming):
                self._store(address, value, active, streaming)
            case ir.Call(result, callee, arguments):
                returns = spell(result.type) if result is not None else "void"
                if isinstance(callee, str):
                    types = ", ".join(spell(argument.type) for argument in arguments)
                    self.declarations[callee] = f"declare {returns} @{callee}({types})"
                name = f"@{callee}" if isinstance(callee, str) else self.names[callee]
                self._finish(result, f"call {returns} {name}({self.typed(*arguments)})")
            case ir.Effect(result, primitive, arguments):
                templates = (_ARM_PRIMITIVES if self.target.is_arm else _X86_PRIMITIVES)[primitive]
                temporary, typed = self.fresh(), [self.typed(argument) for argument in arguments]
                *steps, last = (t.replace("%t", temporary).format(*typed) for t in templates)
                self.lines += steps
                self._finish(result, last)
            case ir.If(condition, then, otherwise):
                on_true, on_false, after = self.fresh(), self.fresh(), self.fresh()
                self._jump(
                    f"br {self.typed(condition)}, label {on_true}, label {on_false}", on_true
                )
                self._block(then)
                self._jump(f"br label {after}", on_false)
                self._block(otherwise)
                self._jump(f"br label {after}", after)
            case ir.Loop():
                self._loop(statement)
            case ir.Forever(body):
                top, after = self.fresh(), self.fresh()
                self._jump(f"br label {top}", top)
                self._loop_body(body, after)
                self._jump(f"br label {top}", after)
            case ir.Break():
                self._jump(f"br label {self._loop_exits[-1]}", self.fresh())
            case ir.Return(value):
                self._jump(f"ret {'void' if value is None else self.typed(value)}", self.fresh())

    def _loop(self, loop: ir.Loop) -> None:
        """Tested at the bottom, as LLVM's own loop passes would have left it."""
        start, stop, step = (self.names[bound] for bound in (loop.start, loop.stop, loop.step))
        slot, top, after = self._allocate("i64"), self.fresh(), self.fresh()

        def continue_at(index: str, then: str) -> None:
            self.lines.append(f"store i64 {index}, ptr {slot}")
            more = self.compute(f"icmp slt i64 {index}, {stop}")
            self._jump(f"br i1 {more}, label {top}, label {after}", then)

        continue_at(start, top)
        counter = self.names[loop.counter] = self.compute(f"load i64, ptr {slot}")
        self._loop_body(loop.body, after)
        continue_at(self.compute(f"add nsw i64 {counter}, {step}"), after)

    def _loop_body(self, body: ir.Block, exit: str) -> None:
        self._loop_exits.append(exit)
        self._block(body)
        self._loop_exits.pop()

    def _load(self, type: Type, address: Value, active: Value | None) -> str:
        vector, pointer = spell(type), self.names[address]
        if active is None:
            return self.compute(f"load {self._as_written(type)}{vector}, ptr {pointer}, align 1")
        if mask := self._mask(type, active):
            return self.compute(
                f"call {vector} @llvm.masked.load(ptr align 1 {pointer}, {mask}, "
                f"{vector} zeroinitializer)"
            )
        staging = self._allocate(vector)
        self.lines.append(f"store {vector} zeroinitializer, ptr {staging}")
        self._copy(staging, pointer, type, active)
        return self.compute(f"load {vector}, ptr {staging}")

    def _store(
        self, address: Value, value: Value, active: Value | None, streaming: int | None
    ) -> None:
        pointer = self.names[address]
        if active is None:
            how = f"align {streaming}, !nontemporal !0" if streaming else "align 1"
            self.lines.append(
                f"store {self._as_written(value.type)}{self.typed(value)}, ptr {pointer}, {how}"
            )
        elif mask := self._mask(value.type, active):
            self.lines.append(
                f"call void @llvm.masked.store({self.typed(value)}, ptr align 1 {pointer}, {mask})"
            )
        else:
            staging = self._allocate(spell(value.type))
            self.lines.append(f"store {self.typed(value)}, ptr {staging}")
            self._copy(pointer, staging, value.type, active)

    def _as_written(self, type: Type) -> str:
        """Keep LLVM from splitting RGB bytes its long AVX2 way, where a permute will do."""
        is_rgb = type.itemsize == 1 and type.lanes % 3 == 0
        return "volatile " if is_rgb and "avx512vbmi" in self.target.extras else ""

    def _mask(self, type: Type, active: Value) -> str | None:
        if type.itemsize not in self.target.masked_bytes and type.lanes > _FEW_LANES:
            return None
        index = unsigned(max(min(type.bits, 32), 8 if type.lanes < 256 else 16)).times(type.lanes)
        count = self.spread(self.compute(f"trunc {self.typed(active)} to i{index.bits}"), index)
        lanes = constants(f"i{index.bits}", range(type.lanes))
        return f"{spell(type, 'i1')} {self.compute(f'icmp ult {spell(index)} {lanes}, {count}')}"

    def _copy(self, destination: str, source: str, type: Type, count: Value) -> None:
        size = self.compute(f"mul {self.typed(count)}, {type.itemsize}")
        self.lines.append(
            f"call void @llvm.memcpy(ptr {destination}, ptr {source}, i64 {size}, i1 false)"
        )

    def _allocate(self, what: str) -> str:
        name = self.fresh()
        self._allocations.append(f"{name} = alloca {what}")
        return name

    def _finish(self, result: Value | None, instruction: str) -> None:
        if result is None:
            self.lines.append(instruction)
        else:
            self.names[result] = self.compute(instruction)

    def _jump(self, terminator: str, next_label: str) -> None:
        self.lines += [terminator, f"{next_label[1:]}:"]
