"""Videos: what they are made of, what is said about them, and how they are stored and batched."""

from filmgate.data.field_types import Declared, FieldType, as_columns, as_string, find_value, present, read_values
from filmgate.data.fields import Fields, FieldSummary, Raw, VideoBatch
from filmgate.data.layout import NO_FEATURES, OFFSET, SCALE, Feature, Layout, dequantize, quantize
from filmgate.data.problems import BadRecord, Problem, describe, first_examples
from filmgate.data.video import BUCKETS, SEGMENT_FRAMES, Extent, Rating, Strip, Value, Video, bucket_of
