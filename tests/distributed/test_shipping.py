import sys
from contextlib import closing
from pathlib import Path

import pytest

from polymode.experiments.shipping import Unpacked, pack
from polymode.user_code import Code


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def packed(files, *codes):
    """The originals are gone afterwards, as they are on another machine."""
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    parcel = pack([Code.typed(code) for code in codes])
    for name in files:
        Path(name).unlink()
    return parcel


def values(parcel):
    with closing(Unpacked(parcel)) as code:
        return [code.here(name).imported().value() for name in parcel.named]


def test_every_kind_of_import_travels_and_nothing_else():
    files = {
        "own/task.py": "import json, near\ndef f():\n    from kit import late\n    return late.X",
        "own/near.py": "import bare.inner.deep",
        "own/bare/inner/deep.py": "import near",
        "own/kit/__init__.py": "from .base import *",
        "own/kit/base.py": "Y = 2",
        "own/kit/late.py": "from . import Y\nfrom .sub.leaf import Z\nX = Y * Z",
        "own/kit/sub/leaf.py": "from ..three import Z",
        "own/kit/three.py": "Z = 3",
    }
    parcel = packed(files | {"own/private.py": "", "own/kit/unused.py": ""}, "own/task.py:f")
    assert {name[name.rindex("own/") :] for name in parcel.files} == set(files)
    assert values(parcel) == [6]


def test_files_of_one_name_stay_apart():
    files = {"a/nets.py": "f = lambda: 'a'", "b/nets.py": "f = lambda: 'b'"}
    assert values(packed(files, "a/nets.py:f", "b/nets.py:f")) == ["a", "b"]


def test_a_later_parcel_does_not_meet_an_earlier_ones_modules():
    for number in range(2):
        files = {"task.py": "from sizes import f", "sizes.py": f"f = lambda: {number}"}
        assert values(packed(files, "task.py:f")) == [number]


def test_a_module_of_the_current_folder_travels():
    files = {"lab/tasks.py": "from lab.sizes import f", "lab/sizes.py": "f = lambda: 4"}
    assert values(packed(files, "lab.tasks:f")) == [4]
