"""The settings around a model: DeepStream configs, trtexec lines and jetson-inference."""
