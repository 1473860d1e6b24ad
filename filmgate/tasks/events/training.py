"""Event outputs train on chunks of long videos."""

from filmgate.data.feed import Examples
from filmgate.data.store import DatasetReader, Videos
from filmgate.tasks.events import EventTask
from filmgate.tasks.events.chunks import Chunks
from filmgate.tasks.training import TaskTraining


class EventTraining(TaskTraining[EventTask]):
    def examples(self, data: DatasetReader, train: Videos) -> Examples:
        return Chunks(data.frames, self.task, train)
