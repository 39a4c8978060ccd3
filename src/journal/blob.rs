//! Blobs, which hold data that is too large for a slot. A blob is written before the slot that refers to it.

use bytes::Bytes;

use super::{
    Damage, Journal, Result,
    format::{self, Header, Kind},
};
use crate::util::{ambient::Id, blocking::off_thread};

impl Journal {
    /// Writes a blob. `id` must never be used for other content.
    pub async fn write_blob(&self, journal: Id, id: Id, content: Bytes) -> Result<()> {
        let header = Header::new(Kind::Blob, journal, 0, id);
        let keyring = self.keyring.clone();
        let object = off_thread(content.len(), move || format::encode(&header, &content, keyring.as_deref()))
            .await??;
        Ok(self.store.put(&self.keys.blob(journal, id), object).await?)
    }

    pub async fn read_blob(&self, journal: Id, id: Id) -> Result<Bytes> {
        let key = self.keys.blob(journal, id);
        let object = self.store.get(&key).await?;
        let object =
            object.ok_or_else(|| Damage::corrupt(&key, "is missing, though the journal refers to it"))?;
        let keyring = self.keyring.clone();
        let decoded = off_thread(object.len(), move || {
            let (header, content) = format::decode(&key, &object, keyring.as_deref())?;
            if (header.kind, header.journal, header.write) != (Kind::Blob, journal, id) {
                return Err(Damage::corrupt(&key, "holds another object than its key says"));
            }
            Ok(content)
        });
        Ok(decoded.await??)
    }
}
