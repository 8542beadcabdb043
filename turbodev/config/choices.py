"""Names that the command line needs before anything heavier is loaded."""

from turbodev.config.profiles import PROFILES

PROVIDERS = {name: profile.address for name, profile in PROFILES.items()}
KEY_VARIABLES = {name: p.key_variables[0] for name, p in PROFILES.items() if p.key_variables}
DEFAULT_MODELS = {name: p.default_model for name, p in PROFILES.items() if p.default_model}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
