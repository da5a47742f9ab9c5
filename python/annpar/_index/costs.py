"""Guesses whether a call is short: over too soon for Ctrl-C or a progress bar to matter.

A short call runs on the caller's thread, and any other on a thread of its own. No result depends
on these guesses. They count reads, and one read is the distance to one stored vector.
"""

from annpar._inputs import Rows
from annpar._native.header import SearchOptions

# A call that reads up to this many values is short.
_SHORT_VALUES = 100_000_000
# A vector with fewer values takes about as long to read as one with this many.
_LEAST_DIM = 128
# A graph walk makes about this many reads for each place in its beam.
_READS_PER_PLACE = 12
# A scan reads in order, which is about this many times as fast.
_SCAN_SPEED_UP = 4
# A GPU probes its lists at least this many times as fast as the CPU would scan.
_GPU_SPEED_UP = 128
# One query is short with a beam of up to this many places. A probed list counts as several.
_SHORT_BEAM = 16_384
_PLACES_PER_LIST = 8

# Finding the list for a new vector takes about this many reads.
READS_TO_ADD_TO_A_LIST = 1024
# More rows than this may be linked in bulk, which copies the graph.
SHORT_ADD_ROWS = 256
SHORT_REMOVAL_IDS = 100_000
SHORT_FILTER_IDS = 3_000_000


def is_short(rows: Rows, reads_per_row: int) -> bool:
    return rows.count * reads_per_row * max(rows.dim, _LEAST_DIM) <= _SHORT_VALUES


def reads_to_walk(beam: int) -> int:
    return beam * _READS_PER_PLACE


def always_scans(options: SearchOptions) -> bool:
    return bool(options.exact) or options.recall == 1


def is_one_query_short(options: SearchOptions) -> bool:
    beam = max(options.k, options.ef, _PLACES_PER_LIST * options.probes)
    return beam <= _SHORT_BEAM and not always_scans(options)


def reads_to_search(
    options: SearchOptions, beam: int, index_size: int, filter_size: int, on_gpu: bool
) -> int:
    """The most reads for one query. Any search may end in a scan, so one is counted."""
    scanned = index_size
    if on_gpu and not always_scans(options):
        scanned //= _GPU_SPEED_UP
    scan_reads = (scanned + filter_size) // _SCAN_SPEED_UP
    return scan_reads + reads_to_walk(min(beam, index_size))
