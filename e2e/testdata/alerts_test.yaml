# Input for "promtool test rules". Each alert fires for the cluster that is in trouble, and not for the healthy one.
rule_files: [../../manifests/overlays/watch/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'secgroups_findings{cluster="open",namespace="a",id="world-open"}', values: 0 0 1x60}
  - {series: 'secgroups_findings{cluster="fine",namespace="a",id="world-open"}', values: 0x60}
  - {series: 'secgroups_holes_closed_total{cluster="open",namespace="a"}', values: 0x20 1x40}
  - {series: 'secgroups_holes_closed_total{cluster="fine",namespace="a"}', values: 0x60}
  - {series: 'secgroups_cluster_state{cluster="open",namespace="a",state="in-sync"}', values: 0x60}
  - {series: 'secgroups_cluster_state{cluster="fine",namespace="a",state="in-sync"}', values: 1x20 0x5 1x35}
  - {series: 'secgroups_last_check_timestamp_seconds{cluster="open",namespace="a"}', values: 60x60}
  - {series: 'secgroups_last_check_timestamp_seconds{cluster="fine",namespace="a"}', values: 0+60x60}
  alert_rule_test:
  - alertname: SecgroupsWorldOpen
    eval_time: 2m
    exp_alerts:
    - exp_labels: {cluster: open, namespace: a, severity: critical}
      exp_annotations: {summary: "A sensitive port of open is open to everyone, or its spec asks for that."}
  - alertname: SecgroupsHoleClosed
    eval_time: 25m
    exp_alerts:
    - exp_labels: {cluster: open, namespace: a, severity: warning}
      exp_annotations: {summary: The watcher closed a rule of open that was not in its spec. Find out who opened it.}
  - {alertname: SecgroupsDrift, eval_time: 25m}
  - alertname: SecgroupsDrift
    eval_time: 40m
    exp_alerts:
    - exp_labels: {cluster: open, namespace: a, severity: warning}
      exp_annotations: {summary: The firewall of open has not been in sync for 30 minutes.}
  - alertname: SecgroupsNotChecking
    eval_time: 40m
    exp_alerts:
    - exp_labels: {cluster: open, namespace: a, severity: critical}
      exp_annotations: {summary: The watcher has stopped checking open.}
  - alertname: SecgroupsNotChecking
    eval_time: 80m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: The watcher has stopped checking every cluster.}
