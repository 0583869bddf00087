import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from polymode.training.compile_cache import mend

# Any trouble with the cache is an error. Prints how many programs it read from there.
COMPILING = """
import jax
from polymode.training.compile_cache import keep_compiled_programs
keep_compiled_programs()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_raise_persistent_cache_errors", True)
events = []
jax.monitoring.register_event_listener(events.append)
jax.jit(jax.lax.sin)(1.0), jax.jit(jax.lax.cos)(1.0)
print(sum(event.endswith("cache_hits") for event in events))
"""
WHOLE = zlib.compress(bytes(range(256)))


def hits(**variables):
    plain = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    plain |= variables | {"XDG_CACHE_HOME": str(Path.cwd())}
    return int(subprocess.check_output([sys.executable, "-c", COMPILING], env=plain))


@pytest.mark.integration
def test_a_program_is_read_only_with_the_threads_that_it_was_compiled_for():
    assert [hits(PJRT_NPROC=threads) for threads in "121"] == [0, 0, 2]


@pytest.mark.slow
def test_jax_writes_again_after_failed_writes():
    folder = Path("polymode/compiled")
    assert hits() == 0
    (cut,) = folder.glob("jit_sin*-cache")
    cut.write_bytes(cut.read_bytes()[:-20])
    next(folder.glob("jit_cos*-atime")).unlink()
    assert hits() == 1
    assert hits() == 2


@pytest.mark.parametrize("content", [b"", WHOLE[:-1], bytes(len(WHOLE))])
def test_only_broken_entries_are_deleted(content):
    broken, whole, other = (Path(f"{name}-cache") for name in (f"f-{0:064}", f"g-{0:064}", "my"))
    broken.write_bytes(content)
    whole.write_bytes(WHOLE)
    other.write_bytes(content)
    mend(Path.cwd(), bounded=False)
    assert sorted(Path().glob("*-*")) == [whole, other]
