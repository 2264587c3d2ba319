"""The parts of bench/compare: one module for each section of docs/performance.md."""
