"""python -m tests.fuzz TARGET [--minutes 10] [--first-seed 0] [--uncompiled]"""

import argparse
import importlib
import importlib.util
import logging
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

import floodmark.protocol

MAX_MEMORY = 2 * 1024**3
MAX_TRIAL = 5.0


def load_uncompiled(name):
    path = Path(floodmark.protocol.__file__).with_name(f"{name}.py")
    specification = importlib.util.spec_from_file_location(f"floodmark.protocol.{name}", path)
    sys.modules[specification.name] = module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("target", choices=["frames", "batches", "segments", "settings"])
    parser.add_argument("--minutes", type=float, default=10, help="of processor time")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--uncompiled", action="store_true")
    arguments = parser.parse_args()
    if arguments.uncompiled:
        load_uncompiled("record_walk")
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    trial = importlib.import_module(f"tests.fuzz.{arguments.target}").trial
    seed, outcomes = arguments.first_seed, Counter()
    while (began := time.process_time()) < 60 * arguments.minutes:
        try:
            outcomes[trial(Random(seed))] += 1
            assert time.process_time() - began < MAX_TRIAL, "too slow"
        except BaseException as error:
            error.add_note(f"To repeat it: --first-seed {seed}")
            raise
        seed += 1
    form = Path(importlib.import_module("floodmark.protocol.record_walk").__file__).suffix
    print(f"{arguments.target} ({form}): no fault in {outcomes.total():,} trials: {dict(outcomes)}")


main()
