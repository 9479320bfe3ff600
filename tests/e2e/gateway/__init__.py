"""Tests of `snapctl serve`, with the JavaScript that they run."""
