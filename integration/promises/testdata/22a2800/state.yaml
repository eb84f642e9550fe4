retention: 3650d
profiles: {default: {pool: 0, network: {allow: [pkg.test]}}}
kinds:
  greet: {command: [sh, -c, 'printf "héllo\n\377\n"; echo warning >&2; exit $0'], positionals: [int]}
  wait: {command: [sh, -c, 'echo begun; sleep 600'], grace: 1s}
