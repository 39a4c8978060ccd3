mod commits;
mod cost;
mod damage;
mod fencing;
mod purge;
mod values;
