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

      # Each part's gauge, under one name. The conditions have an alert of their own.
      - {record: "nodekit:part:healthy", expr: nodekit_oom_healthy, labels: {part: oom}}
      - {record: "nodekit:part:healthy", expr: nodekit_ip_healthy, labels: {part: ipmetrics}}
      - {record: "nodekit:part:healthy", expr: nodekit_workqueue_healthy, labels: {part: workqueue}}

      - alert: PodAddressesRunningOut
        expr: nodekit_ip_addresses_free <= 0.1 * nodekit_ip_addresses_capacity
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} {{ $labels.family }} addresses left in {{ $labels.network }}."

      # Capacity is unknown then, so the alert above cannot fire. With a capacity, such
      # addresses are only left over from an earlier range.
      - alert: PodAddressesOutsideRange
        expr: nodekit_ip_addresses_outside > 0 unless nodekit_ip_addresses_capacity
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value }} {{ $labels.family }} addresses outside its pod range."

      # The other way in which PodAddressesRunningOut cannot fire.
      - alert: PodAddressRangeUnknown
        expr: |
          nodekit_ip_addresses_used > 0 and on (instance, network) nodekit_ip_network_primary == 1
          unless nodekit_ip_addresses_capacity unless nodekit_ip_addresses_outside > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no known {{ $labels.family }} range for the network {{ $labels.network }}."

      # A secondary network has no folder until a pod uses it, so it counts only where no
      # network has one, as with a wrong -ipam-dir.
      - alert: PodAddressStoreMissing
        expr: |
          (nodekit_ip_folder_present == 0 and nodekit_ip_network_primary == 1)
          or (nodekit_ip_folder_present == 0 unless on (instance) nodekit_ip_folder_present == 1)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no folder for the network {{ $labels.network }}."

      # A pod that is starting can lower the figure for a moment, and a restart of the agent
      # for five minutes.
      - alert: PodAddressesLeaked
        expr: max_over_time(nodekit_ip_addresses_leaked[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value }} {{ $labels.family }} addresses that no pod claims."

      # After a reboot, statuses still have the old addresses for a while.
      - alert: PodAddressesDuplicated
        expr: nodekit_ip_addresses_duplicate > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} {{ $labels.family }} addresses that several pods share."

      - alert: PodAddressesUnrecorded
        expr: nodekit_ip_addresses_unrecorded > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may give out {{ $value }} {{ $labels.family }} addresses that pods still have."

      - alert: OOMKillBurst
        expr: sum by (instance) (nodekit:oom_records:recent{kind="OOMKilled"}) >= 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value }} OOM kills in ten minutes."

      - alert: ProcessesOOMKilled
        expr: sum by (instance, namespace) (nodekit:oom_records:recent{kind="ProcessKilled"}) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value }} processes killed in containers of {{ $labels.namespace }} that lived on."

      - alert: OOMKillsUnreported
        expr: |
          group by (instance) (
            increase(nodekit_oom_kernel_kills_unreported_total{reason="unattributed"}[10m]) > 0
            or increase(nodekit_oom_kernel_log_overruns_total[10m]) > 0
            or increase(nodekit_oom_records_dropped_total[10m]) > 0
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} may have had more OOM kills than it reported."

      - alert: AgentPartUnhealthy
        expr: avg_over_time(nodekit:part:healthy[5m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The part {{ $labels.part }} of {{ $labels.instance }} is not well."

      - alert: NodeCheckBroken
        expr: sum without (result) (increase(nodekit_condition_check_results_total{result=~"timed_out|stuck|panicked"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.type }} of {{ $labels.node }} hangs or panics."

      - alert: NodeConditionsNotSyncing
        expr: avg_over_time(nodekit_condition_in_sync[5m]) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The conditions of {{ $labels.node }} are out of step."

      - alert: RetriesThrottled
        expr: nodekit_workqueue_throttled_retries > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} failing keys of {{ $labels.name }} on {{ $labels.instance }} wait for the limit on retries."

      # Kubernetes' own components have series of this name too.
      - alert: WorkerStuck
        expr: |
          workqueue_longest_running_processor_seconds > 300
          and on (instance, name) nodekit_workqueue_drops_total
        labels: {severity: warning}
        annotations:
          summary: "A handler of {{ $labels.name }} on {{ $labels.instance }} has run for {{ $value | humanizeDuration }}."
