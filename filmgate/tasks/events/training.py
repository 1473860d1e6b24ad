"""Event outputs train on chunks of long videos."""

from filmgate.data.feed import Examples
from filmgate.data.store import DatasetReader, Videos
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.chunks import Chunks
from filmgate.tasks.training import TaskTraining


class EventTraining(TaskTraining[EventTask]):
    """Trains on chunks in place of whole videos. A batch of chunks brings its own targets."""

    def examples(self, data: DatasetReader, train: Videos) -> Examples:
        return Chunks(data.frames, self.task, train)
