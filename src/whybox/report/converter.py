"""vl-convert, in a process of its own: it holds the GIL for seconds, in which nothing else could be done."""

import atexit
import json
import os
import sys
import threading
from functools import cache
from subprocess import PIPE, Popen
from typing import Any

from whybox.core.errors import WhyboxError
from whybox.system.children import start_module

_one_at_a_time = threading.Lock()


def convert(function: str, *arguments: Any, **options: Any) -> str:
    """What this function of vl-convert gives."""
    request = json.dumps([function, arguments, options])
    with _one_at_a_time:
        if _process().poll() is not None:
            _process.cache_clear()
        process = _process()
        assert process.stdin
        assert process.stdout
        try:
            print(request, file=process.stdin, flush=True)
            line = process.stdout.readline()
        except BaseException:
            process.kill()  # or the next caller would get this one's answer
            process.wait()
            raise
    if not line:
        raise WhyboxError(f"The process that draws the charts ended with status {process.wait()}. Try again.")
    answer, failure = json.loads(line)
    if failure:
        raise ValueError(failure)
    return str(answer)


@cache
def _process() -> Popen[str]:
    process = start_module(__name__, stdout=PIPE)
    atexit.register(_stop, process)
    return process


def _stop(process: Popen[str]) -> None:
    with process:
        process.kill()


def _serve() -> None:
    import vl_convert

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the library prints is no answer
    while (line := sys.stdin.readline()).endswith("\n"):  # a parent that is killed may leave half a line
        function, arguments, options = json.loads(line)
        try:
            answer = [getattr(vl_convert, function)(*arguments, **options), None]
        except ValueError as error:
            answer = [None, str(error)]
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    try:
        _serve()
    except BrokenPipeError:  # the parent was killed, and nobody waits for the answer
        os._exit(0)
