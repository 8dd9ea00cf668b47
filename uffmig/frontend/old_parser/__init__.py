"""One model of TensorRT 8.5's UFF parser. docs/old-parser.md states its rules, and how they were found."""
