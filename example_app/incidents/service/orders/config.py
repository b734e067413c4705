"""The settings in `config.ini`."""

from configparser import ConfigParser

config = ConfigParser()
config.read("config.ini", encoding="utf-8")
