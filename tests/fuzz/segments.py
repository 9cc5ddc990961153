"""A log with spoilt files opens, and gives what was written or says that it is corrupt."""

from contextlib import closing

from floodmark.config.topic import TopicConfig
from floodmark.protocol.batch import read_header, split_batches, stamp
from floodmark.storage.errors import CorruptLog
from floodmark.storage.files import read_file, write_file
from floodmark.storage.recovery import open_log
from floodmark.storage.timestamps import first_at_or_after
from floodmark.storage.verification import read_verified
from tests.fuzz.batches import NOW, sound
from tests.support.batches import altered
from tests.support.generated import mutated
from tests.support.hosts import SimulatedHost

DIRECTORY = "/data/orders-0"
CONFIG = TopicConfig(segment_bytes=4096, index_interval_bytes=200)


def append(log, random):
    batch = altered(sound(random), producer_id=7, producer_epoch=0, base_sequence=log.end_offset)
    stamp(header := read_header(batch), batch, log.end_offset, max(log.epochs.last_epoch, 0))
    log.append([header], batch)
    return header.base_offset, bytes(batch)


def without_epoch(batch):
    """No checksum covers it."""
    return bytes(batch[:12]) + bytes(batch[16:])


async def play(host, random):
    log = await open_log(host.world, host.tasks, DIRECTORY, CONFIG)
    written = dict(append(log, random) for _ in range(random.randint(1, 20)))
    if random.randrange(2):
        await log.flush(checkpoint_interval=1)
    written |= dict(append(log, random) for _ in range(random.randrange(3)))
    await host.restart()
    for _ in range(random.randint(1, 2)):
        path = f"{DIRECTORY}/{random.choice(host.disk.names(DIRECTORY))}"
        content = read_file(host.disk, path)
        write_file(
            host.disk,
            path,
            random.choice([mutated(content, random), content[: random.randint(0, len(content))]]),
        )

    log = await open_log(host.world, host.tasks, DIRECTORY, CONFIG)
    outcome = "whole" if log.end_offset > max(written) else "cut short"
    kept = {offset: each for offset, each in written.items() if offset < log.end_offset}
    assert log.end_offset == max(
        (read_header(each).end_offset for each in kept.values()), default=0
    )
    for offset, batch in (*kept.items(), append(log, random)):
        try:
            found = read_verified(log, offset, log.read(offset, log.end_offset, 1, overshoot=True))
            assert without_epoch(next(split_batches(found))[1]) == without_epoch(batch)
            (await first_at_or_after(log, NOW - random.randrange(10**6)))
        except CorruptLog:
            outcome = "corrupt"
    await host.restart()
    return outcome


def trial(random):
    outcomes = []

    async def run():
        outcomes.append(await play(host, random))

    with closing(SimulatedHost()) as host:
        host.run(run())
    return outcomes[0]
