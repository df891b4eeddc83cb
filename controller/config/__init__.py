"""The configuration file: strict YAML in, frozen settings out."""

from flowshift.controller.config.loader import load_config
from flowshift.controller.config.problems import ConfigError
from flowshift.controller.config.schema import Config

__all__ = ["Config", "ConfigError", "load_config"]
