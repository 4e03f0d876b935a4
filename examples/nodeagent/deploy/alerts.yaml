# Prometheus rules for any agent built on nodekit. docs/operating.md says what to
# do about each alert.
groups:
  - name: nodekit
    rules:
      # The last ten minutes' records. A series is born at 1 or more, which
      # increase() misses, so one that is new, or has started over, counts whole,
      # unless it is new only to this Prometheus.
      - record: nodekit:oom_records:recent
        expr: |
          (nodekit_oom_records_total - nodekit_oom_records_total offset 10m >= 0)
          or nodekit_oom_records_total and on (instance)
            (nodekit_oom_records_dropped_total offset 10m or time() - process_start_time_seconds < 600)

      - alert: PodAddressesRunningOut
        expr: nodekit_ip_addresses_free <= 0.1 * nodekit_ip_addresses_capacity
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} {{ $labels.family }} addresses left in {{ $labels.network }}."

      # Capacity is unknown then, so the alert above cannot fire.
      - alert: PodAddressesOutsideRange
        expr: nodekit_ip_addresses_outside > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value }} {{ $labels.family }} addresses outside its pod range."

      - alert: PodAddressStoreMissing
        expr: nodekit_ip_folder_present == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no folder for the network {{ $labels.network }}."

      # Each pod that is starting lowers the figure for a moment.
      - alert: PodAddressesLeaked
        expr: max_over_time(nodekit_ip_addresses_leaked[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value }} {{ $labels.family }} addresses that no pod claims."

      - alert: OOMKillBurst
        expr: sum by (instance) (nodekit:oom_records:recent{kind="OOMKilled"}) >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value }} OOM kills in ten minutes."

      - alert: NodeConditionsNotSyncing
        expr: avg_over_time(nodekit_condition_in_sync[5m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The conditions of {{ $labels.node }} are out of step."

      # Kubernetes' own components have series of this name too.
      - alert: WorkerStuck
        expr: |
          workqueue_longest_running_processor_seconds > 300
          and on (instance, name) nodekit_workqueue_drops_total
        labels: {severity: warning}
        annotations:
          summary: "A handler of {{ $labels.name }} on {{ $labels.instance }} has run for {{ $value | humanizeDuration }}."
