"""`lanewise info`."""

from rich.table import Table

import lanewise as lw
from lanewise.cli.text import format_bytes, plain_console


def info() -> None:
    """Show the target, the threads, the devices and the kernel cache."""
    system = lw.system_info()
    used, limit = format_bytes(system.cache_bytes), format_bytes(system.cache_limit_bytes)
    facts = {
        "Lanewise": lw.__version__,
        "Processor": system.processor,
        "Last-level cache": format_bytes(system.last_level_cache_bytes),
        "Target": system.target,
        "Supported targets": ", ".join(system.supported_targets),
        "Threads": str(system.threads),
        "Devices": ", ".join(lw.devices()),
        "Kernel cache": str(system.cache_dir),
        "Cached kernels": f"{system.cache_entries} ({used} of {limit})",
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, value in facts.items():
        table.add_row(name, value)
    plain_console().print(table)
