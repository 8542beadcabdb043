"""Names that the command line needs before anything heavier is loaded."""

from turbodev.config.profiles import PROFILES

PROVIDERS = {name: profile.address for name, profile in PROFILES.items()}
DEFAULT_MODELS = {name: p.default_model for name, p in PROFILES.items() if p.default_model}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
