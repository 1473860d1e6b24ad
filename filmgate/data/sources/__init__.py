"""Where videos come from: record files, and arrays that a table lists."""

from filmgate.data.sources.files import changed_file, distinct_videos, find_files, read_videos
from filmgate.data.sources.row_groups import RowGroup, named_classes, require_columns, with_class_ids, without_rows
from filmgate.data.sources.vocabulary import Vocabulary
