"""Names that the command line needs before anything heavier is loaded."""

PROVIDERS = {
    "openrouter": "https://openrouter.ai/api/v1",
    "openai": "https://api.openai.com/v1",
    "ollama": "http://127.0.0.1:11434/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
    "lmstudio": "http://127.0.0.1:1234/v1",
    "vllm": "http://127.0.0.1:8000/v1",
    "compatible": "",
    "embedded": "",
}
LOCAL_SERVERS = ("ollama", "llamacpp", "lmstudio", "vllm")
KEY_VARIABLES = {"openrouter": "OPENROUTER_API_KEY", "openai": "OPENAI_API_KEY"}
DEFAULT_MODELS = {
    "openrouter": "~anthropic/claude-sonnet-latest",
    "openai": "gpt-5",
    "embedded": "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M",
}
QUICK_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
