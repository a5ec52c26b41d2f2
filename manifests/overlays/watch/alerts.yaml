# Prometheus rules. Load this file with rule_files, or put its groups in a PrometheusRule. Scrape with honor_labels, so
# that the label "namespace" stays the cluster's.
groups:
- name: secgroups
  rules:
  - alert: SecgroupsWorldOpen
    expr: max by (cluster, namespace) (secgroups_findings{id="world-open"}) > 0
    labels: {severity: critical}
    annotations:
      summary: A sensitive port of {{ $labels.cluster }} is open to everyone, or its spec asks for that.
  - alert: SecgroupsHoleClosed
    expr: sum by (cluster, namespace) (increase(secgroups_holes_closed_total[30m])) > 0
    labels: {severity: warning}
    annotations:
      summary: The watcher closed a rule of {{ $labels.cluster }} that was not in its spec. Find out who opened it.
  - alert: SecgroupsDrift
    expr: max by (cluster, namespace) (secgroups_cluster_state{state="in-sync"}) == 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The firewall of {{ $labels.cluster }} has not been in sync for 30 minutes.
  - alert: SecgroupsNotChecking
    expr: >-
      time() - max by (cluster, namespace) (secgroups_last_check_timestamp_seconds) > 900
      or absent(secgroups_last_check_timestamp_seconds)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The watcher has stopped checking {{ or $labels.cluster "every cluster" }}.
