"""Videos in a form that is read without parsing: parts, and the index of one run over them."""

from filmgate.data.store.arrow import read_table, write_matrix, write_table
from filmgate.data.store.index import EVENTS, FIELD, NAMES, SEGMENTS, VIDEOS, Videos
from filmgate.data.store.part import FACTS, FRAMES, MEANS, Part, part_name
from filmgate.data.store.reader import BATCH_FRAMES, BATCH_VIDEOS, DatasetReader, Parts, Store, in_batches
