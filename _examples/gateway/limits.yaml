# Limits on each address, before authentication. Edit this file while the gateway runs.
# Behind a load balancer, add its network, as in: proxies: [10.0.0.0/8]
rules:
  - name: address
    key: ip
    limit: token-bucket 600/minute burst=60
  - name: polling
    match: GET /v1/usage
    key: ip
    limit: 30/minute ban=1h
