from lanewise.bench import Fixture, Schedule
from lanewise.bench.peers import start_peers
from lanewise.bench.report import Machine, Report
from lanewise.bench.results import Bandwidth, Outcome, RowResult, Status
from lanewise.bench.sweep import built_in_rows, select
from lanewise.bench.venue import HOST, Device, Venue
from lanewise.cli.tables import render
from lanewise.cli.text import plain_console

FIXTURES = select(
    built_in_rows(),
    ["l2_normalize 65536x768", "batch_norm 147x71x71 NHWC", "batch_norm 256x56x56 float32"],
)


def invented(fixture: Fixture) -> RowResult:
    """A row that reaches 80% of the bandwidth, three times as fast as its peer."""
    return RowResult(
        name=fixture.name,
        operator=fixture.operator,
        band=fixture.band,
        footprint=8 * 10**10,
        configured=Outcome("Lanewise", "configured", Status.OK, 1),
        called=Outcome("Lanewise", "called", Status.OK, 2),
        peers=(Outcome("NumPy", "", Status.OK, 3),),
        bandwidth=Bandwidth("copy", 1e11),
    )


def printed(venue: Venue) -> str:
    peers, rows = start_peers(["numpy"], threads=1), list(map(invented, FIXTURES))
    report = Report(Machine.current(), venue, peers, Schedule(), None, FIXTURES, rows)
    console = plain_console()
    with console.capture() as capture:
        console.print(*render(report, console.width), sep="\n")
    return " ".join(capture.get().split())


def test_a_device_lists_the_shares_of_its_largest_tensors() -> None:
    table = printed(Device("cuda:0")).split("Tensors of 100 MB and more")[1].split("Geometric")[0]
    assert table.count("80%") == 2
    assert "147x71x71" not in table


def test_a_device_compares_each_fusion_with_each_peer() -> None:
    output = printed(Device("cuda:0"))
    for fusion in ("l2_normalize", "batch_norm with ReLU"):
        assert f"{fusion} large NumPy 1 3.00x 3.00x 1.50x 1.50x" in output


def test_the_cpu_has_neither_table() -> None:
    output = printed(HOST)
    assert "Beyond the last-level cache" in output
    assert "Fusions" not in output
    assert "100 MB and more" not in output
