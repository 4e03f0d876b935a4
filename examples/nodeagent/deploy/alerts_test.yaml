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

  - name: an address lies outside the range
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_addresses_outside{instance="a",family="ipv4"}', values: 1x20}
      - {series: 'nodekit_ip_addresses_outside{instance="a",family="ipv6"}', values: 0x20}
    alert_rule_test:
      - alertname: PodAddressesOutsideRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: ipv4}
            exp_annotations: {summary: a holds 1 ipv4 addresses outside its pod range.}

  - name: one node never gets its folder
    interval: 1m
    input_series:
      - {series: 'nodekit_ip_folder_present{instance="a",network="typo"}', values: 0x60}
      - {series: 'nodekit_ip_folder_present{instance="b",network="pods"}', values: 0x30 1x30}
    alert_rule_test:
      - alertname: PodAddressStoreMissing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, network: typo}
            exp_annotations: {summary: a has no folder for the network typo.}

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
