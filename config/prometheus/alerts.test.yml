# promtool test rules config/prometheus/alerts.test.yml
# Each case has series that must fire beside series that must not.
rule_files: [alerts.yml]

tests:
  - name: a gateway that stays away, not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="prompt-gateway", instance="a"}', values: 1 0x10}
      - {series: 'up{job="prompt-gateway", instance="b"}', values: 1 1 1 1 0 0 1x5}
      - {series: 'up{job="other", instance="c"}', values: 0x10}
    alert_rule_test:
      - alertname: GatewayDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: prompt-gateway, instance: a}
            exp_annotations:
              summary: a cannot be scraped.
              runbook: docs/runbook.md#gatewaydown

  - name: an upstream that one replica cannot reach, until it is back
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_upstream_up{instance="a", upstream="docs"}', values: 1 0x7 1x5}
      - {series: 'mcp_gateway_upstream_up{instance="b", upstream="docs"}', values: 1x15}
      - {series: 'mcp_gateway_upstream_up{instance="a", upstream="starts"}', values: 1 1 1 0 0 0 1x9}
    alert_rule_test:
      - alertname: GatewayUpstreamDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: docs}
            exp_annotations:
              summary: Upstream docs is down.
              runbook: docs/runbook.md#gatewayupstreamdown
      - {alertname: GatewayUpstreamDown, eval_time: 10m, exp_alerts: []}

  - name: an upstream that keeps failing, not one that had a burst
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_upstream_failing{upstream="docs"}', values: 0 1x10}
      - {series: 'mcp_gateway_upstream_failing{upstream="burst"}', values: 0 0 0 1x5 0x3}
    alert_rule_test:
      - alertname: GatewayUpstreamFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: docs}
            exp_annotations:
              summary: Upstream docs fails its lists or most of its calls.
              runbook: docs/runbook.md#gatewayupstreamfailing

  - name: failures, but not mistakes, tool errors or a quiet gateway's
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_requests_total{job="failing"}', values: 0+100x20}
      - {series: 'mcp_gateway_errors_total{job="failing", source="upstream", code="-32603"}', values: 0+10x20}
      - {series: 'mcp_gateway_requests_total{job="fine"}', values: 0+100x20}
      - {series: 'mcp_gateway_errors_total{job="fine", source="gateway", code="-32603"}', values: 0+4x20}
      - {series: 'mcp_gateway_errors_total{job="fine", source="client", code="-32601"}', values: 0+20x20}
      - {series: 'mcp_gateway_errors_total{job="fine", source="upstream", code="-32602"}', values: 0+20x20}
      - {series: 'mcp_gateway_errors_total{job="fine", source="upstream", code="tool_error"}', values: 0+20x20}
      - {series: 'mcp_gateway_requests_total{job="quiet"}', values: 0+1x20}
      - {series: 'mcp_gateway_errors_total{job="quiet", source="upstream", code="-32603"}', values: 0+1x20}
    alert_rule_test:
      - alertname: GatewayErrorRatioHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: failing}
            exp_annotations:
              summary: 10% of requests fail.
              runbook: docs/runbook.md#gatewayerrorratiohigh

  - name: slow gets, but not slow tools
    interval: 1m
    input_series:
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="docs", mcp_method_name="prompts/get", le="2.5"}', values: 0x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="docs", mcp_method_name="prompts/get", le="5.0"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="docs", mcp_method_name="prompts/get", le="+Inf"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="tools/call", le="2.5"}', values: 0x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="tools/call", le="5.0"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="tools/call", le="+Inf"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="prompts/get", le="2.5"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="prompts/get", le="5.0"}', values: 0+10x20}
      - {series: 'mcp_client_operation_duration_seconds_bucket{upstream="build", mcp_method_name="prompts/get", le="+Inf"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: GatewayUpstreamSlow, eval_time: 9m, exp_alerts: []}
      - alertname: GatewayUpstreamSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: docs}
            exp_annotations:
              summary: Upstream docs takes 4.875s at p95.
              runbook: docs/runbook.md#gatewayupstreamslow

  - name: the one replica that is overloaded
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="a", le="0.05"}', values: 0+90x20}
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="a", le="0.1"}', values: 0+100x20}
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x20}
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="b", le="0.05"}', values: 0+100x20}
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="b", le="0.1"}', values: 0+100x20}
      - {series: 'mcp_gateway_overhead_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: GatewayOverheadHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a adds 95ms at p99.
              runbook: docs/runbook.md#gatewayoverheadhigh

  - name: lists that turn from stale to missing, but not a single stale one
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_degraded_lists_total{upstream="docs", reason="stale"}', values: 0+3x5 15x15}
      - {series: 'mcp_gateway_degraded_lists_total{upstream="docs", reason="missing"}', values: _x5 0+3x15}
      - {series: 'mcp_gateway_degraded_lists_total{upstream="once", reason="stale"}', values: 0x11 1x9}
    alert_rule_test:
      - alertname: GatewayListsDegraded
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: docs}
            exp_annotations:
              summary: Lists have stale entries of docs, or none.
              runbook: docs/runbook.md#gatewaylistsdegraded

  - name: a config that stays rejected, but not one that was fixed
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_config_reload_ok{instance="a"}', values: 1 0x10}
      - {series: 'mcp_gateway_config_reload_ok{instance="b"}', values: 1 0 0 0 1x7}
    alert_rule_test:
      - alertname: GatewayReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a rejected its changed config and runs on the old one.
              runbook: docs/runbook.md#gatewayreloadfailed

  - name: a replica that lacks a server
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_config_missing_servers{instance="a"}', values: 1x10}
      - {series: 'mcp_gateway_config_missing_servers{instance="b"}', values: 0x10}
    alert_rule_test:
      - alertname: GatewayServersMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has left out 1 of its servers.
              runbook: docs/runbook.md#gatewayserversmissing

  - name: withheld definitions, counted once for all replicas
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_withheld_definitions{instance="a", upstream="docs"}', values: 0 2x10}
      - {series: 'mcp_gateway_withheld_definitions{instance="b", upstream="docs"}', values: 0 2x10}
      - {series: 'mcp_gateway_withheld_definitions{instance="a", upstream="same"}', values: 0x11}
    alert_rule_test:
      - alertname: GatewayDefinitionsWithheld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, upstream: docs}
            exp_annotations:
              summary: The lock file withholds 2 of the definitions of docs.
              runbook: docs/runbook.md#gatewaydefinitionswithheld

  - name: a replica without Redis
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_redis_up{instance="a"}', values: 1 0x10}
      - {series: 'mcp_gateway_redis_up{instance="b"}', values: 1x11}
    alert_rule_test:
      - alertname: GatewayRedisDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot reach Redis.
              runbook: docs/runbook.md#gatewayredisdown

  - name: lost lines, for ten minutes after the loss
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_log_lines_dropped_total{instance="a"}', values: 0 0 500x20}
      - {series: 'mcp_gateway_log_lines_dropped_total{instance="b"}', values: 0x22}
    alert_rule_test:
      - alertname: GatewayLogLinesDropped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is losing log or audit lines.
              runbook: docs/runbook.md#gatewayloglinesdropped
      - {alertname: GatewayLogLinesDropped, eval_time: 15m, exp_alerts: []}
