"""The data, baselines and judges that several pages share."""
