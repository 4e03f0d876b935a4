# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: addresses run out on one node, and only briefly on another
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_capacity{instance="a",family="ipv4",network="pods"}', values: 253x20}
      - {series: 'nodekit_ip_addresses_free{instance="a",family="ipv4",network="pods"}', values: 26x4 25x15}
      - {series: 'nodekit_ip_addresses_capacity{instance="b",family="ipv4",network="pods"}', values: 253x20}
      - {series: 'nodekit_ip_addresses_free{instance="b",family="ipv4",network="pods"}', values: 100x7 0x3 100x8}
    alert_rule_test:
      - {alertname: PodAddressesRunningOut, eval_time: 9m, exp_alerts: []}
      - alertname: PodAddressesRunningOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv4, network: pods}
            exp_annotations: {summary: a has 25 ipv4 addresses left in pods.}

  - name: a leak lasts, though a starting pod hides it once
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_leaked{instance="a",family="ipv6"}', values: 0 2x8 0 2x10}
      - {series: 'nodekit_ip_addresses_leaked{instance="a",family="ipv4"}', values: 0x21}
    alert_rule_test:
      - {alertname: PodAddressesLeaked, eval_time: 15m, exp_alerts: []}
      - alertname: PodAddressesLeaked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv6}
            exp_annotations: {summary: a holds 2 ipv6 addresses that no pod claims.}

  - name: an address lies outside the range, and one is only left over
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_outside{instance="a",family="ipv4"}', values: 1x20}
      - {series: 'nodekit_ip_addresses_outside{instance="a",family="ipv6"}', values: 0x20}
      - {series: 'nodekit_ip_addresses_outside{instance="b",family="ipv4"}', values: 1x20}
      - {series: 'nodekit_ip_addresses_capacity{instance="b",family="ipv4"}', values: 253x20}
    alert_rule_test:
      - alertname: PodAddressesOutsideRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv4}
            exp_annotations: {summary: a holds 1 ipv4 addresses outside its pod range.}

  - name: only one node uses addresses of its primary network with no known range
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_used{instance="a",family="ipv4",network="pods"}', values: 5x60}
      - {series: 'nodekit_ip_addresses_used{instance="a",family="ipv6",network="pods"}', values: 0x60}
      - {series: 'nodekit_ip_addresses_used{instance="a",family="ipv4",network="storage"}', values: 5x60}
      - {series: 'nodekit_ip_network_primary{instance="a",network="pods"}', values: 1x60}
      - {series: 'nodekit_ip_network_primary{instance="a",network="storage"}', values: 0x60}
      - {series: 'nodekit_ip_addresses_used{instance="b",family="ipv4",network="pods"}', values: 5x60}
      - {series: 'nodekit_ip_addresses_capacity{instance="b",family="ipv4",network="pods"}', values: 253x60}
      - {series: 'nodekit_ip_addresses_used{instance="b",family="ipv6",network="pods"}', values: 5x60}
      - {series: 'nodekit_ip_addresses_outside{instance="b",family="ipv6",network="pods"}', values: 5x60}
      - {series: 'nodekit_ip_network_primary{instance="b",network="pods"}', values: 1x60}
    alert_rule_test:
      - alertname: PodAddressRangeUnknown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv4, network: pods}
            exp_annotations: {summary: a has no known ipv4 range for the network pods.}

  - name: one node lacks the folder of its primary network, and one has no folder at all
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_folder_present{instance="a",network="pods"}', values: 0x60}
      - {series: 'nodekit_ip_folder_present{instance="b",network="pods"}', values: 0x30 1x30}
      - {series: 'nodekit_ip_folder_present{instance="b",network="unused"}', values: 0x60}
      - {series: 'nodekit_ip_folder_present{instance="a",network="storage"}', values: 1x60}
      - {series: 'nodekit_ip_folder_present{instance="c",network="typo"}', values: 0x60}
      - {series: 'nodekit_ip_network_primary{instance="a",network="pods"}', values: 1x60}
      - {series: 'nodekit_ip_network_primary{instance="b",network="pods"}', values: 1x60}
      - {series: 'nodekit_ip_network_primary{instance="b",network="unused"}', values: 0x60}
    alert_rule_test:
      - alertname: PodAddressStoreMissing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, network: pods}
            exp_annotations: {summary: a has no folder for the network pods.}
          - exp_labels: {severity: warning, instance: c, network: typo}
            exp_annotations: {summary: c has no folder for the network typo.}

  - name: a burst counts a new series whole, and an old one by its growth
    interval: 1m
    input_series:
      - {series: 'nodekit_oom_records_total{instance="a",kind="OOMKilled",namespace="old"}', values: 40x19 42x20}
      - {series: 'nodekit_oom_records_total{instance="a",kind="OOMKilled",namespace="new"}', values: _x21 3x19}
      - {series: 'nodekit_oom_records_total{instance="a",kind="Evicted",namespace="new"}', values: _x20 9x20}
      - {series: 'nodekit_oom_records_dropped_total{instance="a"}', values: 0x40}
    alert_rule_test:
      - {alertname: OOMKillBurst, eval_time: 20m, exp_alerts: []}
      - alertname: OOMKillBurst
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a saw 5 OOM kills in ten minutes.}
      - {alertname: OOMKillBurst, eval_time: 32m, exp_alerts: []}

  - name: an agent that has just started counts whole, and one that has just been found does not
    interval: 1m
    input_series:
      - {series: 'nodekit_oom_records_total{instance="a",kind="OOMKilled",namespace="old"}', values: _x20 6x5}
      - {series: 'process_start_time_seconds{instance="a"}', values: _x20 1190x5}
      - {series: 'nodekit_oom_records_total{instance="b",kind="OOMKilled",namespace="old"}', values: _x20 40x5}
      - {series: 'process_start_time_seconds{instance="b"}', values: _x20 1x5}
    alert_rule_test:
      - alertname: OOMKillBurst
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a saw 6 OOM kills in ten minutes.}

  - name: conditions stay out of step despite a rare success, unlike in a short outage
    interval: 1m
    input_series:
      - {series: 'nodekit_condition_in_sync{node="a"}', values: 1x4 0x3 1 0x3 1 0x5}
      - {series: 'nodekit_condition_in_sync{node="b"}', values: 1x9 0x2 1x7}
    alert_rule_test:
      - alertname: NodeConditionsNotSyncing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations: {summary: The conditions of a are out of step.}

  - name: a worker of ours is stuck
    interval: 1m
    input_series:
      - {series: 'workqueue_longest_running_processor_seconds{instance="a",name="oom-events"}', values: 0+60x10}
      - {series: 'nodekit_workqueue_drops_total{instance="a",name="oom-events"}', values: 0x10}
      - {series: 'workqueue_longest_running_processor_seconds{instance="other",name="deployment"}', values: 0+60x10}
    alert_rule_test:
      - {alertname: WorkerStuck, eval_time: 5m, exp_alerts: []}
      - alertname: WorkerStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, name: oom-events}
            exp_annotations: {summary: A handler of oom-events on a has run for 6m 0s.}

  - name: a lost store leads to shared addresses, unlike a reboot
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_duplicate{instance="a",family="ipv4"}', values: 0 3x10}
      - {series: 'nodekit_ip_addresses_unrecorded{instance="a",family="ipv4"}', values: 0 2x10}
      - {series: 'nodekit_ip_addresses_duplicate{instance="b",family="ipv4"}', values: 0x3 4x2 0x4}
      - {series: 'nodekit_ip_addresses_unrecorded{instance="b",family="ipv4"}', values: 0x3 4x2 0x4}
    alert_rule_test:
      - {alertname: PodAddressesDuplicated, eval_time: 5m, exp_alerts: []}
      - alertname: PodAddressesDuplicated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, family: ipv4}
            exp_annotations: {summary: a has 3 ipv4 addresses that several pods share.}
      - alertname: PodAddressesUnrecorded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv4}
            exp_annotations: {summary: a may give out 2 ipv4 addresses that pods still have.}

  - name: killed processes have their own alert, which ends
    interval: 1m
    input_series:
      - {series: 'nodekit_oom_records_total{instance="a",kind="ProcessKilled",namespace="web"}', values: _x14 6x20}
      - {series: 'nodekit_oom_records_dropped_total{instance="a"}', values: 0x35}
    alert_rule_test:
      - {alertname: OOMKillBurst, eval_time: 15m, exp_alerts: []}
      - alertname: ProcessesOOMKilled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, namespace: web}
            exp_annotations: {summary: a saw 6 processes killed in containers of web that lived on.}
      - {alertname: ProcessesOOMKilled, eval_time: 30m, exp_alerts: []}

  - name: kills go unreported in three ways, and one outside any pod does not count
    interval: 1m
    input_series:
      - {series: 'nodekit_oom_kernel_kills_unreported_total{instance="a",reason="unattributed"}', values: 0x4 6x20}
      - {series: 'nodekit_oom_kernel_log_overruns_total{instance="b"}', values: 0x4 1x20}
      - {series: 'nodekit_oom_records_dropped_total{instance="c"}', values: 0x4 9x20}
      - {series: 'nodekit_oom_kernel_kills_unreported_total{instance="d",reason="out_of_scope"}', values: 0x4 6x20}
    alert_rule_test:
      - alertname: OOMKillsUnreported
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations: {summary: a may have had more OOM kills than it reported.}
          - exp_labels: {severity: info, instance: b}
            exp_annotations: {summary: b may have had more OOM kills than it reported.}
          - exp_labels: {severity: info, instance: c}
            exp_annotations: {summary: c may have had more OOM kills than it reported.}
      - {alertname: OOMKillsUnreported, eval_time: 20m, exp_alerts: []}

  - name: each part that stays unwell is named, and a short outage is not
    interval: 1m
    input_series:
      - {series: 'nodekit_oom_healthy{instance="a"}', values: 1x4 0x12}
      - {series: 'nodekit_ip_healthy{instance="a"}', values: 1x4 0x3 1 0x3 1 0x3}
      - {series: 'nodekit_workqueue_healthy{instance="a",name="oom-events"}', values: 1x4 0x12}
      - {series: 'nodekit_oom_healthy{instance="b"}', values: 1x9 0x2 1x7}
    alert_rule_test:
      - alertname: AgentPartUnhealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, part: oom}
            exp_annotations: {summary: The part oom of a is not well.}
          - exp_labels: {severity: warning, instance: a, part: ipmetrics}
            exp_annotations: {summary: The part ipmetrics of a is not well.}
          - exp_labels: {severity: warning, instance: a, part: workqueue, name: oom-events}
            exp_annotations: {summary: The part workqueue of a is not well.}

  - name: a check that hangs is broken, and one that fails or times out once is not
    interval: 1m
    input_series:
      - {series: 'nodekit_condition_check_results_total{node="a",type="Disk",result="stuck"}', values: 0+2x20}
      - {series: 'nodekit_condition_check_results_total{node="b",type="Disk",result="failed"}', values: 0+2x20}
      - {series: 'nodekit_condition_check_results_total{node="b",type="Disk",result="timed_out"}', values: 0 1x19}
    alert_rule_test:
      - alertname: NodeCheckBroken
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, type: Disk}
            exp_annotations: {summary: The check Disk of a hangs or panics.}

  - name: retries stay throttled
    interval: 1m
    input_series:
      - {series: 'nodekit_workqueue_throttled_retries{instance="a",name="sync"}', values: 900x20}
      - {series: 'nodekit_workqueue_throttled_retries{instance="b",name="sync"}', values: 0x10 900x9}
    alert_rule_test:
      - alertname: RetriesThrottled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, name: sync}
            exp_annotations: {summary: 900 failing keys of sync on a wait for the limit on retries.}
