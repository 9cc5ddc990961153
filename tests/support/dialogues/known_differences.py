"""Where Floodmark means to answer otherwise than Apache Kafka. docs/compatibility.md says why."""

SYNONYMS = "results.configs.synonyms"

KNOWN = {
    # By script and label, the fields that differ.
    "Requests and features": {
        ("cluster", "versions"): {
            "api_keys",
            "finalized_features",
            "supported_features",
            "supported_features.min_version",
        },
    },
    "Topics on first use": {
        ("first_use", "unknown topic"): {"topics", "topics.error_code", "topics.partitions"},
    },
    "Fetch from an unknown epoch": {
        ("reading", "from a later epoch"): {
            f"responses.partitions.{each}"
            for each in ("error_code", "high_watermark", "last_stable_offset", "log_start_offset")
        },
    },
    "Group state `Assigning`": {
        ("consumer", "after leaving"): {
            "groups.group_state",
            "groups.assignment_epoch",
            "groups.members.target_assignment.topic_partitions.partitions",
        },
        ("consumer", "after leaving: list"): {"groups.group_state"},
    },
    "Voters": {
        ("cluster", "quorum of __cluster_metadata-0"): {
            "topics.partitions.current_voters.replica_directory_id"
        },
    },
    "Settings": {
        ("settings", "all"): {"results.configs"},
        ("settings", "resources of []"): {"config_resources"},
    },
    "Defaults of settings": {
        ("settings", "some"): {SYNONYMS},
        ("settings", "after replacing"): {SYNONYMS},
        ("settings", "of the broker"): {SYNONYMS, "results.configs.value"},
    },
    "Small segments": {("settings", "small segments"): {"responses.error_code"}},
    "Malformed requests": {
        ("settings", "unknown operation"): {"responses.error_code"},
        ("acls", "any operation"): {"results.error_code"},
        ("acls", "a matching pattern"): {"results.error_code"},
    },
}


def known_in(script):
    return {
        (label, field)
        for cases in KNOWN.values()
        for (name, label), fields in cases.items()
        for field in fields
        if name == script
    }
