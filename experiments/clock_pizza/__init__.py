"""The Clock and the Pizza (Zhong, Liu, Tegmark and Andreas, NeurIPS 2023)."""
