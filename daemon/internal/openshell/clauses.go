package openshell

// clause says why a part of an OpenShell policy cannot be enforced, and what ignoring it gives.
type clause struct{ why, otherwise string }

func clauses() map[string]clause {
	const dropped = "such an endpoint is left out"
	account := clause{"every sandbox runs as sandbox, 65532", "programs run as sandbox"}
	all := map[string]clause{
		"binaries":            {"programs that share a user can stand in for each other", "every program may reach the endpoints"},
		"network_middlewares": {"there are no request filters", "requests are not filtered"},
		"run_as_user":         account,
		"run_as_group":        account,
		"filesystem_policy":   {"with no read_only path it relies on OpenShell's built-in paths", "there are no Landlock rules"},
		"read_write":          {"the image's own directories are always read-only", "such a path stays read-only"},
		"host":                {"a host is NAME, *.NAME or **.NAME, or an address with no request rules", dropped},
		"wildcard":            {"*.NAME stands for one label there, and for any number here", "it matches at any depth"},
		"allowed_ips":         {"a host cannot be tied to addresses", "a name may have any public address and no other, and an endpoint with no host is left out"},
		"protocol":            {"only rest and tcp are known", dropped},
		"overlap":             {"a host with request rules has no plain tunnel, on any port", "the tunnel is left out"},
		"enforcement":         {"it is audit, as it is by default, and rules here always refuse", "the rules are enforced"},
		"tls":                 {"request rules need the daemon to end TLS", "it is ended"},
		"path":                {"an endpoint's path cannot be combined with allow rules", "the rules hold on every path"},
		"query":               {"rules do not read the query", "such a rule matches any query"},
		"allow_encoded_slash": {"a path rule refuses encoded slashes", "they are refused"},
	}
	for _, key := range foreignKeys() {
		all[key] = clause{"sandboxd has nothing like it", "it is left out"}
	}
	return all
}

// foreignKeys are an endpoint's keys for what sandboxd does not do.
func foreignKeys() []string {
	return []string{
		"websocket_credential_rewrite", "request_body_credential_rewrite", "allow_uninspected_credentials",
		"credential_signing", "signing_service", "signing_region", "credential_binding",
		"persisted_queries", "graphql_persisted_queries", "graphql_max_body_bytes", "mcp", "json_rpc",
	}
}
