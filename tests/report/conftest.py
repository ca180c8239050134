import pytest
from report.simulator import Simulation

from balearn.base.storage import read_json, read_table, write_json, write_table
from balearn.report.folder import Study


class Folder:
    """A simulated study that a test may alter before reporting on it."""

    def __init__(self, path):
        self.path = path

    def simulate(self, **options):
        small = {"models": ("mcdo",), "functions": ("random", "margin"), "trials": 0}
        Simulation(**small | options).write(self.path)
        return self

    def edit_record(self, change):
        record = read_json(self.path / "study.json")
        change(record)
        write_json(self.path / "study.json", record)
        return self

    def edit_table(self, name, change):
        path = self.path / f"{name}.parquet"
        write_table(path, change(read_table(path)[0].to_pandas()), {})
        return self

    @property
    def study(self):
        return Study(self.path)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
