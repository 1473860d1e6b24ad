"""Where videos come from: record files, tables, arrays and video files."""

from filmgate.data.sources.class_lists import read_vocabulary
from filmgate.data.sources.classes import named_classes, with_class_ids
from filmgate.data.sources.files import distinct_videos, find_files, read_videos
from filmgate.data.sources.reading import Reading
from filmgate.data.sources.rows import RowGroup, without_rows
from filmgate.data.sources.vocabulary import Vocabulary
