"""Ends an AI-Q job, and prints why its cleanup failed."""

from aiq_agent.agents.deep_researcher.sandbox import SandboxConfig

from sandboxd.aiq import SandboxdProvider

provider = SandboxdProvider(SandboxConfig(), "job")
provider.execute("true")
provider.close()
print(*provider.cleanup_failure_reason_codes)
