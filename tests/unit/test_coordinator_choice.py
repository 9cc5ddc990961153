"""A group or a transactional id lives in the partition that Kafka would give it."""

from types import SimpleNamespace

import pytest

from floodmark.coordination.shards import partition_for


@pytest.mark.parametrize(
    ("key", "magnitude"),
    [
        ("", 0),
        ("hello", 99_162_322),
        ("Aa", 2112),
        ("BB", 2112),
        # Java's hash of this is negative, and Kafka takes its magnitude, not its low bits.
        ("Hello World", 862_545_276),
        # This one's is the least integer, which has no magnitude.
        ("polygenelubricants", 0),
        # Java counts in UTF-16, where this is two units.
        ("\U0001f600", 0xD83D * 31 + 0xDE00),
    ],
)
@pytest.mark.parametrize("count", [7, 50])
def test_the_partition_follows_from_javas_hash_of_the_key(key, magnitude, count):
    topic = SimpleNamespace(topic_id=b"id", partitions=range(count))
    image = SimpleNamespace(topics_by_name={"internal": topic})
    assert partition_for(image, "internal", key) == (b"id", magnitude % count)
