"""A watched directory of task files."""

from pathlib import Path

from art.core.errors import FileError
from art.core.filesystem import WatchedDirectory
from art.library.parser import parse_task
from art.library.task import Task

TASK_FILE_SUFFIX = ".art"


class TaskDirectory(WatchedDirectory[Task]):
    def __init__(self, root: Path, shipped: bool = False) -> None:
        super().__init__(root, TASK_FILE_SUFFIX, self.parse_file)
        self.shipped = shipped

    def parse_file(self, path: Path, text: str) -> Task:
        cluster = "/".join(path.parent.relative_to(self.root).parts)
        return parse_task(text, path, cluster, self.shipped)

    def load_tasks(self) -> dict[str, Task]:
        tasks: dict[str, Task] = {}
        for task in self.get_items():
            if tasks.setdefault(task.name, task) is not task:
                raise FileError(str(task.path), 1, f"{tasks[task.name].path} has the same name. Rename one of them.")
        return tasks
