"""What is done to the pixels. The engine sees every restorer through `base.Restorer` alone."""
