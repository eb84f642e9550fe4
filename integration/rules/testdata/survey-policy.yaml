# A survey agent: it reads from five APIs, and writes only to its own scratch space.
version: 1

filesystem_policy:
  include_workdir: true
  read_only: [/usr, /lib, /etc, /var/log, /proc, /dev/urandom]
  read_write:
    - /sandbox
    - /workspace
    - /tmp
    - /dev/null

landlock:
  compatibility: hard_requirement

process:
  run_as_user: sandbox
  run_as_group: sandbox

network_policies:
  tides:
    name: tide-tables
    endpoints:
      - host: api.tides.test
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
    binaries: &programs
      - path: /usr/bin/curl
      - path: /usr/local/bin/python3
      - path: /usr/local/bin/pip
  charts:
    name: sea-charts
    endpoints:
      - {host: index.charts.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - {host: tiles.charts.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}
    binaries: *programs
  weather:
    name: forecasts
    endpoints:
      - {host: api.weather.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}
    binaries: *programs
  wrecks:
    name: wreck-register
    endpoints:
      - {host: api.wrecks.test, port: 443, protocol: rest, enforcement: enforce, access: read-only}
    binaries: *programs
