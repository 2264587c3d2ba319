"""The parts of bench/compare: one module for each section that it measures."""
