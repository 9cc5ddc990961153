# Prometheus alert rules for Floodmark. docs/operations.md says what to do about each.
groups:
  - name: floodmark
    rules:
      - alert: OfflinePartitions
        expr: kafka_controller_kafkacontroller_offlinepartitionscount > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader"
      - alert: UnderMinimumIsr
        expr: kafka_server_replicamanager_underminisrpartitioncount > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse writes with acks=all"
      - alert: UnderReplicatedPartitions
        expr: kafka_server_replicamanager_underreplicatedpartitions > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync"
      - alert: IsrShrinking
        expr: increase(kafka_server_replicamanager_isrshrinks_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Followers keep falling behind this leader
      # A restart expands each ISR once, which is over before this fires.
      - alert: IsrThrashing
        expr: >-
          increase(kafka_server_replicamanager_isrexpands_total[10m]) > 0
          and increase(kafka_server_replicamanager_isrshrinks_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Followers keep leaving and joining this leader's ISRs
      - alert: FailedIsrUpdates
        expr: increase(kafka_server_replicamanager_failedisrupdates_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: This leader cannot get its ISR changes accepted
      # Without a controller, nobody counts offline partitions.
      - alert: NoActiveController
        expr: (sum(kafka_controller_kafkacontroller_activecontrollercount) or vector(0)) < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The metadata quorum has no leader
      - alert: DiskFull
        expr: floodmark_disk_full > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: This broker refuses writes, since its disk is full
      - alert: DiskFilling
        expr: floodmark_disk_free_bytes / floodmark_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Less than a tenth of this broker's disk is free
      - alert: UnreadableRecords
        expr: floodmark_unmendable_replicas > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas are damaged, and no good copy is found"
