mod contract;
mod probe;
mod s3;
