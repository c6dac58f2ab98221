"""Measuring, locating, explaining and inspecting. Everything here returns data and prints nothing."""
