"""Networks: layers, parameter sharing, action distributions, decoders and mixers."""
